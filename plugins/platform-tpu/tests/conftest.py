import os

# Before torch-xla is imported, here and in the servers: it must never go looking for a TPU.
os.environ.update(PJRT_DEVICE="CPU", TPU_SKIP_MDS_QUERY="1")
