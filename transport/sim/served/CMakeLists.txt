madbind_layer(served
  SOURCES connection.cpp flat_topology.cpp protocol.cpp served.cpp served_channel.cpp server.cpp session.cpp socket.cpp
  USES madbind_embedded)
