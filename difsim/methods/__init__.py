def parse(name: str) -> str:
    return name
