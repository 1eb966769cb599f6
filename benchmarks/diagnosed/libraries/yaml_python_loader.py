# expect: code=hotspot
"""PyYAML's documentation: the loaders that are based on LibYAML are much faster."""

import yaml

from fix import either

hosts = [{"name": f"host{x}", "ports": [80, 443, x], "up": True} for x in range(4000)]
text = yaml.dump(hosts, Dumper=yaml.CSafeDumper)
loaded = yaml.load(text, either(yaml.SafeLoader, yaml.CSafeLoader))  # at fault
print(loaded == hosts)
