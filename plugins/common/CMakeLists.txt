# What the file formats share. Each plugin links a copy of its own.
add_library(format_common STATIC chunk.c gather.c infile.c scratch.c)
target_include_directories(format_common PUBLIC .)
target_link_libraries(format_common PUBLIC beamlet_core)
