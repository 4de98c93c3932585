def build_kernel(*a, **k):
    return None
