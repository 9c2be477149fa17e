from tests.vendors.common.vendor import Vendor

VENDOR = Vendor(takes_empty_tensors=True)
