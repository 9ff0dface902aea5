// What this browser remembers of itself: an id that all its tabs share, and the name under which its acts are stored.

export const LONGEST_NAME = 40;
const SYSTEMS = ["iPhone", "iPad", "Android", "Windows", "Mac", "Linux"]; // an iPhone also says Mac, and Android Linux

export function deviceId() {
  if (!localStorage.getItem("device")) {
    const [number] = crypto.getRandomValues(new Uint32Array(1));
    localStorage.setItem("device", number.toString(16).padStart(8, "0"));
  }
  return localStorage.getItem("device");
}

export function deviceName() {
  const system = SYSTEMS.find((name) => navigator.userAgent.includes(name)) ?? "Device";
  return localStorage.getItem("name") || `${system} ${deviceId().slice(0, 4)}`;
}

/** An empty name brings the first one back. */
export const nameDevice = (name) => localStorage.setItem("name", name.trim());

export const who = () => `${deviceName()} dashboard`;
