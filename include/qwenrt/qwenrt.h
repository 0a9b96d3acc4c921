// Everything in libqwenrt. Downloads are a separate library: see hub.h.
#pragma once

#include "qwenrt/async_engine.h"
#include "qwenrt/chat.h"
#include "qwenrt/common.h"
#include "qwenrt/device.h"
#include "qwenrt/embedding.h"
#include "qwenrt/engine.h"
#include "qwenrt/error.h"
#include "qwenrt/grammar.h"
#include "qwenrt/infill.h"
#include "qwenrt/model.h"
#include "qwenrt/named_options.h"
#include "qwenrt/output.h"
#include "qwenrt/quantize.h"
#include "qwenrt/tokenizer.h"
