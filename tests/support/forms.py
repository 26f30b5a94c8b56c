BOUNDARY = "cut-here"
FORM = {"Content-Type": f"multipart/form-data; boundary={BOUNDARY}"}


def form(files, **fields):
    """The body for plain fields, and then for (name, content) pairs."""
    parts = [(f'name="{key}"', value.encode()) for key, value in fields.items()]
    parts += [(f'name="file"; filename="{name}"', content) for name, content in files]
    head = f"--{BOUNDARY}\r\nContent-Disposition: form-data; %s\r\n\r\n"
    body = b"".join((head % names).encode() + content + b"\r\n" for names, content in parts)
    return body + f"--{BOUNDARY}--\r\n".encode()
