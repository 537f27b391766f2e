from .csrc cimport cautious_links


cdef cautious_links borrow_links(object links) except *
