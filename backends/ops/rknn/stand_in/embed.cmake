# Writes the file `from` to `to`, as the C array that stand_in.cc declares.
file(READ ${from} digits HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes ${digits})
file(WRITE ${to} "const unsigned char kNnmuxRknnStandIn[] = {${bytes}};
const unsigned long kNnmuxRknnStandInBytes = sizeof kNnmuxRknnStandIn;
")
