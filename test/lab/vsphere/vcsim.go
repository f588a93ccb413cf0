// Serves govmomi's vCenter simulator on loopback, prints its URL, and stops when its input ends.
// Debian packages the simulator only as a library: golang-github-vmware-govmomi-dev.
package main

import (
	"fmt"
	"io"
	"log"
	"net/url"
	"os"

	"github.com/vmware/govmomi/simulator"
)

func main() {
	model := simulator.VPX()
	model.Pool, model.App, model.Pod, model.Datastore = 1, 1, 1, 2
	if err := model.Create(); err != nil {
		log.Fatal(err)
	}
	defer model.Remove()
	model.Service.Listen = &url.URL{Host: "127.0.0.1:0", User: url.UserPassword("saltern", "simulated")}
	server := model.Service.NewServer()
	fmt.Println(server.URL)
	io.Copy(io.Discard, os.Stdin)
}
