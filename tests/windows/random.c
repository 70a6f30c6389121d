/* Rust's standard library needs this function of bcryptprimitives.dll, which Wine 8 lacks. */
#include <windows.h>

#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *bytes, SIZE_T size) {
  return RtlGenRandom(bytes, (ULONG)size);
}
