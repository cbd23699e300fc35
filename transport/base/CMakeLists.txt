madbind_layer(base
  SOURCES environment.cpp error.cpp link_rate.cpp mad_names.cpp output_file.cpp port.cpp process.cpp text.cpp text_file.cpp
  USES fmt::fmt Threads::Threads)
