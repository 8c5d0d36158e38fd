"""Reads what a view has sent to its widget."""

import json
import re


def status(view):
    return json.loads(view._output.widget.status)


def picture(view):
    return json.loads(view._output.widget.picture)


def cells(view):
    return re.findall(r"<td[^>]*>(.*?)</td>", picture(view)["markup"])


def values(view, column="v"):
    return [row[column] for row in view.rows]
