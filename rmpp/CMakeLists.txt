madbind_layer(rmpp SOURCES protocol.cpp receiver.cpp sender.cpp)
