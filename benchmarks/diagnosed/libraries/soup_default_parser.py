# expect: code=hotspot
"""Beautiful Soup, "Improving performance": lxml parses faster than html.parser."""

from bs4 import BeautifulSoup

from fix import either

page = "".join(
    f'<li class="a b" id="i{x}"><a href="/{x}">item &amp; {x}</a></li>' for x in range(400)
)
for _ in range(60):
    soup = BeautifulSoup(page, either("html.parser", "lxml"))  # at fault
    links = [link["href"] for link in soup.find_all("a")]
