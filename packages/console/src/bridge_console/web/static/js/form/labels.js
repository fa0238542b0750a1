// Field names as words.

const SPELLINGS = {
  ca: "CA",
  cas: "CAs",
  clickhouse: "ClickHouse",
  "config map": "ConfigMap",
  gcp: "GCP",
  gitlab: "GitLab",
  id: "ID",
  jwt: "JWT",
  kas: "Agent server (KAS)",
  openbao: "OpenBao",
  postgresql: "PostgreSQL",
  secret: "Secret",
  ssl: "SSL",
  tls: "TLS",
  url: "URL",
};

export function label(name) {
  const words = name
    .replace(/Ref$/, "")
    .replace(/([a-z])([A-Z])/g, "$1 $2")
    .toLowerCase();
  const spelt = Object.entries(SPELLINGS).reduce(
    (text, [plain, proper]) => text.replace(new RegExp(`\\b${plain}\\b`), proper),
    words,
  );
  return spelt[0].toUpperCase() + spelt.slice(1);
}
