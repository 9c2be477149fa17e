#include "tests/ops/udo/probe.h"

extern "C" {

UdoProbe* udo_probe = nullptr;

SnpeUdo_ErrorType_t SnpeUdo_initRegLibrary() { return udo_probe->Enter("initRegLibrary"); }

SnpeUdo_ErrorType_t SnpeUdo_terminateRegLibrary() {
  return udo_probe->Enter("terminateRegLibrary");
}

SnpeUdo_ErrorType_t SnpeUdo_getVersion(SnpeUdo_LibVersion_t** version) {
  *version = &udo_probe->version;
  return udo_probe->Enter("getVersion");
}

SnpeUdo_ErrorType_t SnpeUdo_getRegInfo(SnpeUdo_RegInfo_t** info) {
  *info = &udo_probe->registration;
  return udo_probe->Enter("getRegInfo");
}

SnpeUdo_ErrorType_t SnpeUdo_validateOperation(SnpeUdo_OpDefinition_t* definition) {
  return udo_probe->validate ? udo_probe->validate(*definition) : 0;
}
}
