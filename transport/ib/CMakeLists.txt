madbind_layer(ib SOURCES identifiers.cpp link_rate.cpp mad_names.cpp port.cpp USES madbind_base)
