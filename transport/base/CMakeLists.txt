madbind_layer(base
  SOURCES environment.cpp error.cpp line_cursor.cpp memory.cpp output_file.cpp process.cpp text.cpp text_file.cpp
  USES fmt::fmt Threads::Threads)
