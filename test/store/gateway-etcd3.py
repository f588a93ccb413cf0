"""Stands in for the etcd3-py package under real Salt: its two calls, sent to etcd's JSON gateway."""
import json
from base64 import b64decode, b64encode
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener


class Client:
    def __init__(self, host, port, **_):
        self.url = f"http://{host}:{port}/v3/kv/"

    def send(self, method, **fields):
        body = {name: b64encode(data).decode() for name, data in fields.items()}
        return json.load(build_opener(ProxyHandler({})).open(self.url + method, json.dumps(body).encode()))

    def put(self, key, value):
        self.send("put", key=key.encode(), value=value)

    def range(self, key, prefix=False):
        end = key[:-1] + chr(ord(key[-1]) + 1) if prefix else ""
        found = self.send("range", key=key.encode(), range_end=end.encode()).get("kvs")
        kvs = found and [SimpleNamespace(key=b64decode(kv["key"]), value=b64decode(kv["value"])) for kv in found]
        return SimpleNamespace(kvs=kvs)
