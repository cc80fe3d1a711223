# mypy: ignore-errors
def pformat(value, *layout, **options):
    return repr(value)


def pprint(value, *layout, **options):
    print(repr(value))
