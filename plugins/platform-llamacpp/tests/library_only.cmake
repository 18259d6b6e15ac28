# llama-cpp-python forces this on in the cache. It doubles the build, and nothing here links to it.
set(LLAMA_BUILD_COMMON OFF)
