"""One line of a loop gets cheaper as its cache fills, and the other stays as it is."""

import functools
import hashlib
import random


@functools.cache
def key_of(user):
    return hashlib.pbkdf2_hmac("sha256", bytes(user), b"salt", 3000)


chance, body = random.Random(0), bytes(100_000)
for _ in range(12_000):
    key = key_of(chance.randrange(1500))
    hashlib.sha256(key + body).digest()
