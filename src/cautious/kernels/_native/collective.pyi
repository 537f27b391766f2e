from .._reference.collective import gibbs as gibbs
from .._reference.collective import icc as icc
