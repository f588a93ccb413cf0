/** Loads custom modules with the globals that Salt gives them, and makes one call. JSON in on stdin, and out on stdout. */
export const PYTHON_RUNNER = `
import importlib.util, inspect, json, os, subprocess, sys, traceback

request = json.load(sys.stdin)
answer = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
sys.path.append(request["utils"])
context, faults = {}, {}

def getter(data):
    def get(key, default=""):
        value = data
        for part in str(key).split(":"):
            if not isinstance(value, dict) or part not in value:
                return default
            value = value[part]
        return value
    return get

def run(cmd, cwd=None, python_shell=True):
    done = subprocess.run(cmd, shell=isinstance(cmd, str), cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    context["retcode"] = done.returncode
    return done.stdout.decode().rstrip()

class Functions(dict):
    def __missing__(self, name):
        raise KeyError("The stand-in cannot call %s from a custom module. Use real Salt for that." % name)

functions = Functions({"cmd.run": run, "grains.get": getter(request["grains"]), "pillar.get": getter(request["pillar"])})
custom = {}

def load(name, path):
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    vars(module).update(__salt__=functions, __grains__=request["grains"], __pillar__=request["pillar"],
                        __opts__=request["opts"], __context__=context)
    virtual = getattr(module, "__virtual__", lambda: True)()
    virtual, reason = virtual if isinstance(virtual, tuple) else (virtual, "")
    if not virtual:
        faults[name] = "'%s' __virtual__ returned False: %s" % (name, reason)
        return
    name = virtual if isinstance(virtual, str) else getattr(module, "__virtualname__", name)
    for key, value in vars(module).items():
        if inspect.isfunction(value) and not key.startswith("_"):
            custom[name + "." + getattr(module, "__func_alias__", {}).get(key, key)] = value

def call(fun):
    if fun is None:
        return {"value": {name: value.__doc__ for name, value in custom.items()}, "retcode": 0}
    if fun not in custom:
        return {"value": faults.get(fun.split(".")[0]), "retcode": 1, "fault": "missing"}
    try:
        value = custom[fun](*request["args"], **request["kwargs"])
        return {"value": value, "retcode": context.get("retcode", 0)}
    except Exception:
        return {"value": "The minion function caused an exception: " + traceback.format_exc(), "retcode": 1, "fault": "error"}

for path in request["files"]:
    name = os.path.basename(path)[:-3]
    try:
        load(name, path)
    except Exception as error:
        faults[name] = "'%s' could not be loaded: %r" % (name, error)
functions.update(custom)
json.dump(call(request["fun"]), answer, default=str)
answer.close()
`;
