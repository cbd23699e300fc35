madbind_layer(served
  SOURCES connection.cpp call_handler.cpp frame.cpp served.cpp served_channel.cpp server.cpp session.cpp socket.cpp
  USES madbind_embedded)
