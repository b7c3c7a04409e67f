"""The rows that the benchmarks print."""


def row(what, ours, perfs="", result="", target="", met=None):
    verdict = {True: "met", False: "MISSED", None: ""}[met]
    line = f"{what:46} {ours:>24} {perfs:>24} {result:>8}  {target:>10}  {verdict}"
    print(line.rstrip(), flush=True)


def faster_row(what, ours, perfs, factor):
    ratio = perfs.seconds / ours.seconds
    times = f"{ours.seconds * 1000:.0f} ms", f"{perfs.seconds * 1000:.0f} ms"
    row(what, *times, f"{ratio:.1f}x", f">= {factor}x", ratio >= factor)


def smaller_row(what, ours, perfs, unit, percent):
    share = 100 * ours / perfs
    sizes = f"{ours:.2f} {unit}", f"{perfs:.2f} {unit}"
    row(what, *sizes, f"{share:.0f}%", f"<= {percent}%", share <= percent)


def growth_row(what, small, large, unit, factor):
    ratio = large / small
    figures = f"{small:.1f} to {large:.1f} {unit}"
    row(what, figures, "", f"{ratio:.2f}x", f"<= {factor}x", ratio <= factor)


def limit_row(what, figure, unit, limit):
    row(what, f"{figure:.3g} {unit}", target=f"<= {limit}", met=figure <= limit)


def interval_text(interval):
    return "{:+.2f}% ({:+.2f} to {:+.2f})".format(*interval)
