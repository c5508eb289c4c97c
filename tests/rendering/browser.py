"""What the page's script does with patches, in Python, so that thousands of cases run in a moment."""

import re

from chat_stream.rendering.markdown import tree


def apply_edits(nodes, edits):
    for depth, remove, html in edits:
        children = nodes
        for _ in range(depth):
            children = children[-1].children
        if remove == tree.EVERYTHING:
            children.clear()
        while remove > 0:
            last = children.pop()
            if isinstance(last, str):
                units = last.encode("utf-16-le")
                if kept := units[: max(len(units) - 2 * remove, 0)]:
                    children.append(kept.decode("utf-16-le"))
                remove -= len(units) // 2
            else:
                remove -= 1
        for node in tree.parse(html):
            if isinstance(node, str) and children and isinstance(children[-1], str):
                children[-1] += node
            else:
                children.append(node)


def tidy(html):
    """Templates' HTML, in the form that `tree.parse` reads."""
    return re.sub(r"<use[^>]*/>", "", html)


def apply_patches(page, patches):
    for name, *details in patches:
        if name == "messages":
            page[:] = tree.parse(tidy(details[0]))
        elif name == "end":
            tag, children = page[-1]
            page[-1] = tree.Element(tag.replace("streaming", details[0]), children)
            [children[children.index(find(children, "cs-ending"))]] = tree.parse(tidy(details[1]))
        elif name != "data":
            _patch_part(find(page, "cs-parts").children, name, *details)


def _patch_part(parts, name, key, *details):
    part = find(parts, f'data-part="{key}"')
    index = parts.index(part) if part else len(parts)
    if name == "part":
        parts[index : index + 1] = tree.parse(tidy(details[0]))
    elif name == "text":
        apply_edits(find([part], "cs-markdown").children, [details])
    else:
        parts[index] = part._replace(start_tag=part.start_tag.replace(" data-busy", ""))


def find(nodes, mark):
    for node in nodes:
        if isinstance(node, tree.Element) and (found := node if mark in node[0] else find(node[1], mark)):
            return found
    return None
