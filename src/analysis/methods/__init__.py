"""The PRS methods, each in a module or subpackage of its own, behind one interface."""
