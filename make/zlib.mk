# For uploads in gzip. libzip loads it in any case.
LIBS += -lz
