const SIGNATURES = {
  "image/png": /^\x89PNG\r\n/,
  "image/jpeg": /^\xff\xd8\xff/,
  "image/gif": /^GIF8[79]a/,
  "image/webp": /^RIFF.{4}WEBP/s,
};

/** The media type, if that is a picture that models take. */
export function imageType(content: Buffer): string | undefined {
  const start = content.toString("latin1", 0, 12);

  return Object.entries(SIGNATURES).find(([, signature]) => signature.test(start))?.[0];
}
