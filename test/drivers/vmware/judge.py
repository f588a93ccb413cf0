"""Reads SOAP exchanges as JSON on stdin, and prints where they differ from what pyVmomi sends or can read.

Each request is read into pyVmomi's objects, which refuses unknown fields and wrong types, and is then written by
pyVmomi, which demands the required fields and puts them in order. The two texts must hold the same tree.
"""
import json
import sys
import warnings
from xml.etree import ElementTree

warnings.simplefilter("ignore")
from pyVmomi import SoapAdapter, VmomiSupport

VERSION = "vim.version.version12"
stub = SoapAdapter.SoapStubAdapter(host="127.0.0.1", version=VERSION)


def call_in(xml):
    return ElementTree.fromstring(xml)[-1][0]


def name_of(element):
    return element.tag.split("}")[-1]


def read(element, kind):
    text = ElementTree.tostring(element).replace(b">", b' xmlns="urn:vim25" xmlns:xsd="http://www.w3.org/2001/XMLSchema">', 1)
    return SoapAdapter.Deserialize(text.replace(b'/ xmlns="urn:vim25" xmlns:xsd="http://www.w3.org/2001/XMLSchema">', b"/>"), kind, stub)


def lines(element, path=""):
    path += "/" + name_of(element)
    yield f"{path} {element.get('type')} {element.text or ''}"
    for child in element:
        yield from lines(child, path)


def judge(request, reply):
    ours = call_in(request)
    for element in ours.iter():
        element.tag = name_of(element)
    target = read(ours[0], VmomiSupport.ManagedObject)
    info = VmomiSupport.GetWsdlMethod("urn:vim25", ours.tag).info
    arguments = []
    for parameter in info.params:
        is_list = issubclass(parameter.type, list)
        values = [read(one, parameter.type.Item if is_list else parameter.type) for one in ours.findall(parameter.name)]
        arguments.append(parameter.type(values) if is_list else next(iter(values), None))
    theirs = call_in(stub.SerializeRequest(target, info, arguments))
    for mine, other in zip([*lines(ours), "the end"], [*lines(theirs), "the end"]):
        if mine != other:
            raise ValueError(f"we send {mine}, and pyVmomi {other}")
    if reply:
        SoapAdapter.SoapResponseDeserializer(stub).Deserialize(reply.encode(), info.result)


faults = set()
for request, reply in json.load(sys.stdin):
    try:
        judge(request, reply)
    except Exception as error:
        faults.add(f"{name_of(call_in(request))}: {error!r}")
print(json.dumps(sorted(faults)))
