"""Every change that we make to a class or a function of the whole process."""
