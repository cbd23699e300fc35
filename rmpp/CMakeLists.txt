madbind_layer(rmpp SOURCES buffer.cpp protocol.cpp receiver.cpp sender.cpp)
