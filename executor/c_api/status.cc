// Statuses, buffers and the version.
#include "millstream/executor/c_api/objects.h"

const char* TF_Version() { return "2.19.1-millstream"; }

void TF_Status::Set(const absl::Status& status) {
  code = static_cast<TF_Code>(status.code());
  message = std::string(status.message());
}

TF_Status* TF_NewStatus() { return new TF_Status; }
void TF_DeleteStatus(TF_Status* status) { delete status; }
TF_Code TF_GetCode(const TF_Status* status) { return status->code; }
const char* TF_Message(const TF_Status* status) { return status->message.c_str(); }

void TF_SetStatus(TF_Status* status, TF_Code code, const char* message) {
  status->Set({static_cast<absl::StatusCode>(code), code == TF_OK ? "" : message});
}

void millstream::c_api::Fill(TF_Buffer& buffer, std::string_view bytes) {
  auto* copy = new char[bytes.size()];
  std::ranges::copy(bytes, copy);
  buffer = {copy, bytes.size(), [](void* data, size_t) { delete[] static_cast<char*>(data); }};
}

TF_Buffer* TF_NewBuffer() { return new TF_Buffer{}; }
TF_Buffer TF_GetBuffer(TF_Buffer* buffer) { return *buffer; }

TF_Buffer* TF_NewBufferFromString(const void* data, size_t length) try {
  auto buffer = std::make_unique<TF_Buffer>();
  millstream::c_api::Fill(*buffer, {static_cast<const char*>(data), length});
  return buffer.release();
} catch (const std::bad_alloc&) {
  return nullptr;
}

void TF_DeleteBuffer(TF_Buffer* buffer) {
  if (buffer != nullptr && buffer->data_deallocator != nullptr) {
    buffer->data_deallocator(const_cast<void*>(buffer->data), buffer->length);
  }
  delete buffer;
}
