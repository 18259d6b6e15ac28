"""What platforms share and needs no torch: architectures, weights, adapters, memory, sampling, images.

Every first-party platform ships this folder, through a link, as a subpackage of its own. So imports within it
are relative. The core finds a copy by the entry-point group `socore.toolkit`, and offers parts of it to other
platforms in `socore.platform`.
"""
