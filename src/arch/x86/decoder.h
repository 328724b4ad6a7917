/* Zydis, for the files of this folder that are built only where it is installed. */
#pragma once

#include "arch/x86/instructions.h"

#include <Zydis/Zydis.h>

void x86_set_up_decoder(ZydisDecoder *decoder, const struct arch *arch);
struct instruction x86_describe(const ZydisDecodedInstruction *decoded, uint64_t address);
