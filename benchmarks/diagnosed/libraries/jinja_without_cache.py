# expect: code=hotspot
"""Jinja, `Environment`: with a cache size of 0, templates are compiled every time."""

import jinja2

from fix import either

source = "{% for item in items %}<li>{{ item.name | title }}: {{ item.price }}</li>{% endfor %}"
environment = jinja2.Environment(
    loader=jinja2.DictLoader({"list": source}), cache_size=either(0, 400)
)
items = [{"name": f"item {x}", "price": x} for x in range(20)]
for _ in range(2000):
    template = environment.get_template("list")  # at fault
    template.render(items=items)
