"""Images of a session's variables. kernelhost/snapshots/store.h is the host's side.

    orders.py       what the supervisor asks for, and the magics
    variables.py    a list of what a session holds
    image.py        a whole image: which values go in, and in what order they come back
    settings.py     the state that is no variable
    saver.py        one pickle stream, with a placeholder for whatever cannot be in it
    loader.py       reads that stream, whatever fails in it
    placeholder.py  what stands in for an object that did not come back
    definitions.py, arrays.py, handles.py, databases.py     how particular things are pickled
    packs.py        the bytes: written once, shared between images, and mapped

An image names the functions that rebuild its objects. Their modules, names and parameters are
therefore part of the stored format.
"""
