const state = (run, result, more = {}) => ({
  ...{ __run_num__: run, result, comment: "Done", changes: {}, start_time: "10:00:01.000001", duration: 600.25 },
  ...more,
});

/** An answer of `state.apply`, out of order as Salt's JSON has it. */
export const STATES = {
  "cmd_|-late_|-exit 3_|-run": state(2, false, {
    comment: "It failed\nbadly",
    changes: { retcode: 3, stdout: "a\nb" },
  }),
  "file_|-/etc/motd_|-/etc/motd_|-managed": state(0, true, { warnings: ["Old argument."] }),
  "pkg_|-would_|-nginx_|-installed": state(1, null, { changes: { nginx: { new: "1.2", old: "" } } }),
};

export const HIGHSTATE = `web1:
----------
          ID: /etc/motd
    Function: file.managed
      Result: True
     Comment: Done
     Started: 10:00:01.000001
    Duration: 600.25 ms
     Changes:
    Warnings: Old argument.
----------
          ID: would
    Function: pkg.installed
        Name: nginx
      Result: None
     Comment: Done
     Started: 10:00:01.000001
    Duration: 600.25 ms
     Changes:
              ----------
              nginx:
                  ----------
                  new:
                      1.2
                  old:
----------
          ID: late
    Function: cmd.run
        Name: exit 3
      Result: False
     Comment: It failed
              badly
     Started: 10:00:01.000001
    Duration: 600.25 ms
     Changes:
              ----------
              retcode:
                  3
              stdout:
                  a
                  b

Summary for web1
------------
Succeeded: 2 (unchanged=1, changed=2)
Failed:    1
Warnings:  1
------------
Total states run:     3
Total run time:   1.801 s`;
