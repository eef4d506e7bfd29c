#include "millstream/tests/fuzz/message_mutator.h"

#include <limits>

#include "millstream/ops/standard_ops.h"

namespace millstream::fuzz {
namespace {

namespace protobuf = google::protobuf;
using protobuf::FieldDescriptor;
using protobuf::Message;

// A field, or one element of a repeated field.
struct Place {
  const protobuf::Reflection& fields() const { return *message->GetReflection(); }
  bool repeated() const { return field->is_repeated(); }

  Message& AsMessage() const {
    return repeated() ? *fields().MutableRepeatedMessage(message, field, index)
                      : *fields().MutableMessage(message, field);
  }
  std::string AsString() const {
    return repeated() ? fields().GetRepeatedString(*message, field, index)
                      : fields().GetString(*message, field);
  }

  // For an index past the end, adds an element.
  template <typename T>
  void Set(void (protobuf::Reflection::*set)(Message*, const FieldDescriptor*, T) const,
           void (protobuf::Reflection::*add)(Message*, const FieldDescriptor*, T) const,
           std::type_identity_t<T> value) const {
    (fields().*(repeated() ? add : set))(message, field, std::move(value));
    if (!repeated()) return;
    const int last = fields().FieldSize(*message, field) - 1;
    if (index >= last) return;
    fields().SwapElements(message, field, index, last);
    fields().RemoveLast(message, field);
  }

  Message* message;
  const FieldDescriptor* field;
  int index;
};

class Mutator {
 public:
  Mutator(Message& root, Random& random) : random_(random) { Collect(root); }

  void Mutate() {
    if (places_.empty()) return;
    Place place = places_[Below(places_.size())];
    const size_t action = Below(8);
    if (action == 0) return Remove(place);
    if (action == 1) {
      const protobuf::Descriptor& type = *place.message->GetDescriptor();
      place.field = type.field(Below(type.field_count()));
    }
    if (action <= 2 && place.repeated()) {
      place.index = place.fields().FieldSize(*place.message, place.field);
    }
    Change(place);
  }

 private:
  size_t Below(size_t count) { return random_() % count; }

  void Collect(Message& message) {
    std::vector<const FieldDescriptor*> present;
    message.GetReflection()->ListFields(message, &present);
    for (const FieldDescriptor* field : present) {
      const int count =
          field->is_repeated() ? message.GetReflection()->FieldSize(message, field) : 1;
      for (int i = 0; i < count; ++i) {
        const Place place = places_.emplace_back(Place{&message, field, i});
        if (field->message_type() != nullptr) Collect(place.AsMessage());
      }
    }
  }

  // Null if none is `wanted`.
  const Place* Find(const std::function<bool(const FieldDescriptor&)>& wanted) {
    std::vector<const Place*> found;
    for (const Place& place : places_) {
      if (wanted(*place.field)) found.push_back(&place);
    }
    return found.empty() ? nullptr : found[Below(found.size())];
  }

  static void Remove(const Place& place) {
    if (!place.repeated()) return place.fields().ClearField(place.message, place.field);
    const int last = place.fields().FieldSize(*place.message, place.field) - 1;
    for (int i = place.index; i < last; ++i) {
      place.fields().SwapElements(place.message, place.field, i, i + 1);
    }
    place.fields().RemoveLast(place.message, place.field);
  }

  void Change(const Place& place) {
    using R = protobuf::Reflection;
    const int64_t number = EdgeInteger(random_());
    const double real = Below(8) == 0 ? std::numeric_limits<double>::quiet_NaN() : number / 2.0;
    switch (place.field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT32:
        return place.Set(&R::SetInt32, &R::AddInt32, number);
      case FieldDescriptor::CPPTYPE_INT64:
        return place.Set(&R::SetInt64, &R::AddInt64, number);
      case FieldDescriptor::CPPTYPE_UINT32:
        return place.Set(&R::SetUInt32, &R::AddUInt32, number);
      case FieldDescriptor::CPPTYPE_UINT64:
        return place.Set(&R::SetUInt64, &R::AddUInt64, number);
      case FieldDescriptor::CPPTYPE_DOUBLE:
        return place.Set(&R::SetDouble, &R::AddDouble, real);
      case FieldDescriptor::CPPTYPE_FLOAT:
        return place.Set(&R::SetFloat, &R::AddFloat, real);
      case FieldDescriptor::CPPTYPE_BOOL:
        return place.Set(&R::SetBool, &R::AddBool, Below(2) == 0);
      case FieldDescriptor::CPPTYPE_ENUM:
        return place.Set(&R::SetEnumValue, &R::AddEnumValue, Below(26));
      case FieldDescriptor::CPPTYPE_STRING:
        return place.Set(&R::SetString, &R::AddString, DrawString(*place.field));
      case FieldDescriptor::CPPTYPE_MESSAGE:
        return ChangeMessage(place);
    }
  }

  std::string DrawString(const FieldDescriptor& field) {
    if (field.name() == "op" && Below(2) == 0) {
      return std::next(StandardOps().all().begin(), Below(StandardOps().all().size()))->first;
    }
    if (field.name() == "device") return Text(Below(2) == 0 ? "/cpu:" : "/device:GPU:", Below(3));
    const bool any_field = Below(8) == 0;
    const Place* source = Find([&](const FieldDescriptor& other) {
      return any_field ? other.cpp_type() == FieldDescriptor::CPPTYPE_STRING : &other == &field;
    });
    std::string text = source != nullptr ? source->AsString() : "";
    const size_t change = Below(12);
    if (change < 2) return '^' + text.substr(0, text.find(':'));
    if (change == 2) return Text(text.substr(0, text.rfind(':')), ":", EdgeInteger(random_()));
    if (change == 3 && !text.empty()) text[Below(text.size())] = static_cast<char>(random_());
    return text;
  }

  void ChangeMessage(const Place& place) {
    const Place* source = Find([&](const FieldDescriptor& other) {
      return other.message_type() == place.field->message_type();
    });
    const std::string copy = source != nullptr ? source->AsMessage().SerializeAsString() : "";
    const bool adds =
        place.repeated() && place.index >= place.fields().FieldSize(*place.message, place.field);
    Message& message =
        adds ? *place.fields().AddMessage(place.message, place.field) : place.AsMessage();
    message.ParseFromString(copy);
    if (const FieldDescriptor* name = message.GetDescriptor()->FindFieldByName("name")) {
      message.GetReflection()->SetString(&message, name, Text("n", Below(100)));  // Names differ.
    }
  }

  Random& random_;
  std::vector<Place> places_;
};

}  // namespace

std::unique_ptr<Message> NewMessage(std::string_view type) {
  const protobuf::Descriptor* descriptor =
      protobuf::DescriptorPool::generated_pool()->FindMessageTypeByName(
          Text("millstream.proto.", type));
  return std::unique_ptr<Message>(
      protobuf::MessageFactory::generated_factory()->GetPrototype(descriptor)->New());
}

void MutateMessage(Message& root, Random& random) { Mutator(root, random).Mutate(); }

}  // namespace millstream::fuzz
