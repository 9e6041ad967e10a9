# What runs and capturing from live jobs link.
require_library(SIMDJSON_LIBRARY simdjson libsimdjson-dev)
require_library(NGHTTP2_LIBRARY nghttp2 libnghttp2-dev)
target_link_libraries(runs PUBLIC ${SIMDJSON_LIBRARY})
target_link_libraries(capture PUBLIC ${NGHTTP2_LIBRARY})
