madbind_layer(base
  SOURCES environment.cpp error.cpp port.cpp text.cpp text_file.cpp
  USES fmt::fmt Threads::Threads)
