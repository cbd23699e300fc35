madbind_layer(traffic
  SOURCES cabling_notes.cpp changes.cpp even_shares.cpp finding_changes.cpp loads.cpp memberships.cpp name_index.cpp
          pair_changes.cpp partitions.cpp
  USES madbind_audit)
