# expect: code=hotspot
"""jsonschema, `validate`: it checks the schema each time, so reuse a validator."""

import json

import jsonschema

from fix import FIXED

fields = {name: {"type": "integer", "minimum": 0} for name in "abcdef"}
schema = {"type": "object", "properties": fields, "required": list(fields)}
validator = jsonschema.Draft202012Validator(schema)
for number in range(1200):
    record = json.loads(json.dumps(dict.fromkeys(fields, number)))
    if FIXED:
        validator.validate(record)
    else:
        jsonschema.validate(record, schema)  # at fault
