#pragma once

/* Marks what Python calls. `library.py` mirrors these signatures and the structs that they take. */
#define EXPORT __attribute__((visibility("default")))
