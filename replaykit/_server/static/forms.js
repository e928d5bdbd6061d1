// Turns a form into the JSON body of a request. A field's data-type says how to read it:
//
//   words  a list, split at commas and spaces     json   any JSON value
//   list   a list, split at commas                files  a list of { name, content, parameter }
//   file   adds name and content to the body      value  goes into the body's "values" by its name
//   input  goes into "inputs" by its name         flag   true if it is ticked, and else left out
//
// A blank field is left out.

export async function bodyOf(source, submitter) {
  const body = {};
  for (const field of source.querySelectorAll("[name]")) {
    const { type } = field.dataset;
    if (type === "file") {
      Object.assign(body, await encoded(field.files[0]));
    } else if (type === "value") {
      body.values ??= {};
      if (field.value !== startingValue(field)) body.values[field.name] = field.value;
    } else if (type === "input") {
      body.inputs ??= {};
      if (field.value.trim()) body.inputs[field.name] = field.value;
    } else if (type === "flag") {
      if (field.checked) body[field.name] = true;
    } else if (field.value.trim()) {
      body[field.name] = await valueOf(field);
    }
  }
  for (const element of [source, submitter]) {
    Object.assign(body, JSON.parse(element?.dataset.body ?? "{}"));
  }
  return JSON.stringify(body);
}

// Empties a form that has been sent, but for the fields that have data-keep.
export function clear(form) {
  const kept = [...form.querySelectorAll("[data-keep]")].map((field) => [field, field.value]);
  form.reset();
  form.querySelector("[data-anyway]")?.setAttribute("hidden", "");
  for (const [field, value] of kept) field.value = value;
}

function startingValue(field) {
  if (!field.options) return field.defaultValue;
  return [...field.options].find((option) => option.defaultSelected)?.value ?? "";
}

function valueOf(field) {
  if (field.type === "checkbox") return field.checked;
  if (field.type === "number") return field.valueAsNumber;
  switch (field.dataset.type) {
    case "words":
      return field.value.split(/[\s,]+/).filter(Boolean);
    case "list":
      return field.value.split(",").map((item) => item.trim()).filter(Boolean);
    case "json":
      return parsed(field);
    case "files":
      return attachments(field);
    default:
      return field.value;
  }
}

function parsed(field) {
  try {
    return JSON.parse(field.value);
  } catch {
    throw new Error(
      `The field '${field.name}' is not valid JSON. Write it like {"customer": "C-1"}, ` +
        "with straight double quotes around names and texts.",
    );
  }
}

async function attachments(field) {
  const parameter = field.form.querySelector("[data-parameter]").value;
  const files = await Promise.all([...field.files].map(encoded));
  return files.map((file) => ({ ...file, parameter }));
}

function encoded(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, content: reader.result.split(";base64,")[1] ?? "" });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Choose it again.`));
    reader.readAsDataURL(file);
  });
}
