"""The service: a text model behind HTTP, with a page on which people answer its questions."""
