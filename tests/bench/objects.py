"""Dictionaries, instances, strings, sorting and the collector, over some 150 MiB."""
import json
import random
import time


class Order:
    def __init__(self, number):
        self.customer = f"customer{number % 50000}"
        self.price = number * 0.25
        self.items = [number, number + 1]


random.seed(1)
orders = {number * 7919: Order(number) for number in range(300000)}
keys = list(orders)
end = time.process_time() + 5
while time.process_time() < end:
    totals = {}
    for key in random.sample(keys, 50000):
        order = orders[key]
        totals[order.customer] = totals.get(order.customer, 0) + order.price * len(order.items)
    json.loads(json.dumps(sorted(totals.items(), key=lambda pair: pair[1])))
