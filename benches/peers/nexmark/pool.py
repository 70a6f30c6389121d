#!/usr/bin/env python3
"""Cuts the generator's JSON lines down to the fields that some query reads, separated by tabs."""

import json
import sys

FIELDS: dict[str, tuple[str, ...]] = {
    "Person": ("date_time", "id", "name", "city", "state"),
    "Auction": ("date_time", "id", "seller", "category", "expires"),
    "Bid": ("date_time", "auction", "bidder", "price"),
}

for line in sys.stdin:
    ((kind, event),) = json.loads(line).items()
    print(kind, *(event[field] for field in FIELDS[kind]), sep="\t")
