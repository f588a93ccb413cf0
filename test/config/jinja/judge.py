"""Reads {folder, context, cases: [{source, plain, opts}]} and prints what Salt renders for each, or null for an error."""
import copy
import json
import logging
import sys

import jinja2
import salt.utils.templates

logging.disable(logging.CRITICAL)
job = json.load(sys.stdin)


def render(case):
    context = copy.deepcopy(job["context"])
    context["opts"].update(case.get("opts", {}))
    try:
        if case.get("plain"):
            return jinja2.Template(case["source"]).render(**context)
        context["saltenv"] = None
        return salt.utils.templates.render_jinja_tmpl(case["source"], context, job["folder"] + "/main")
    except Exception:
        return None


json.dump([render(case) for case in job["cases"]], sys.stdout)
