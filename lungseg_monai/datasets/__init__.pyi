from .datalist import load_datalist as load_datalist
