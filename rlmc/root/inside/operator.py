# mypy: ignore-errors
def itemgetter(*keys):
    return lambda item: item[keys[0]] if len(keys) == 1 else tuple([item[key] for key in keys])


def attrgetter(name):
    return lambda item: getattr(item, name)
